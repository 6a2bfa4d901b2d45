"""Find the segments in a table of wines, and say what each one is, in the table's own units."""

from pathlib import Path

from sklearn.datasets import load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tallymeans import KMeans, choose_k, describe, plot

wines = load_wine(as_frame=True).data
choice = choose_k(wines, range(2, 11), make_pipeline(StandardScaler(), KMeans(random_state=0)))
print(choice, end="\n\n")
print(describe(choice.model, wines, n=3))

Path("pictures").mkdir(exist_ok=True)
plot.k_curve(choice).figure.savefig("pictures/k_curve.png")
print("Wrote pictures/k_curve.png")
