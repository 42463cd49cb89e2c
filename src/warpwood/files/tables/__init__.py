"""Reads tables from text or Parquet. An ambiguous file raises ValueError, which names the options that settle it."""
