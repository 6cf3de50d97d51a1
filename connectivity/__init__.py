"""From rules to sorted rows of synapses on one rank, with no messages."""
