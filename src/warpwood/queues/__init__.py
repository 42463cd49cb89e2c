"""Top-k, heaps and priority queues."""
