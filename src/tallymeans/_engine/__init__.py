"""Settings, the choice of backend, blocks of rows, and the threads that work through them."""
