"""Scores for results: metrics, their significance, and reranking by them."""
