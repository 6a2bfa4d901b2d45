"""Starting centres: `starts` reads `init`, `plusplus` is k-means++, and `trials` its passes."""
