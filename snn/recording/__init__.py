"""From the spikes and samples on every rank to whole recordings on rank 0."""
