"""What guides the sampler: text tied to headings, and structure hints."""
