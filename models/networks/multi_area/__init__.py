"""The multi-area model of macaque visual cortex: its data, the tables that follow from them, and its builder."""
