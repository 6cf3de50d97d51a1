"""The step loop itself. The CPU runs the `.py` twin of a `.cu` file, and both call the other portable code here."""
