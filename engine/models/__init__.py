"""Models behind one operation, growing a token tree. torch is imported only when weights load."""
