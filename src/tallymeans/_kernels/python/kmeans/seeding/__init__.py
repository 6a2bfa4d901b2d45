"""The rounds of k-means++, and draws by error."""
