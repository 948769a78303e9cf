"""Why work queues while GPUs look idle: sources give a snapshot, which gives findings and advice."""
