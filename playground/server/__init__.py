"""The server: the page's calls, their routes, the queue for the model, and ZeroGPU."""
