"""`applygate demo`: a tour of the real operator on a local control plane."""
