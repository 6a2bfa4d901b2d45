"""K-means: seeding, Lloyd's iterations and refinement, over dense or CSR rows."""
