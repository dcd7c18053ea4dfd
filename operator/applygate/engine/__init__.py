"""Applies, watches, repairs and prunes the objects of a plan. Start reading at `engine`.

The engine knows nothing of ManifestSets: the operator and `applygate apply` both drive the same code.
"""
