"""Tell fake accounts from real ones with known probabilities, and no training data."""

from pathlib import Path

import numpy as np

from tallymeans import MixedNB, plot

# Only the figures that the account below needs are known.
model = MixedNB.from_probabilities(
    priors={"real": 0.89, "fake": 0.11},
    tables={
        "posts a day": {"real": {"(0.05, 0.2)": 0.5}, "fake": {"(0.05, 0.2)": 0.1}},
        "friends a day": {"real": {"(0.1, 0.8)": 0.7}, "fake": {"(0.1, 0.8)": 0.2}},
        "real photo": {"real": {0: 0.2}, "fake": {0: 0.9}},
    },
)
account = [[0.1, 0.2, 0]]

joint = np.exp(model.predict_joint_log_proba(account)[0])
for label, probability in zip(model.classes_, joint, strict=True):
    print(f"The prior times the likelihoods, if {label}: {probability:.3g}")
print(f"The account is {model.predict(account)[0]}.")

explanation = model.explain(account)
print(explanation)
Path("pictures").mkdir(exist_ok=True)
plot.evidence(explanation).figure.savefig("pictures/account.png")
print("Wrote pictures/account.png")
