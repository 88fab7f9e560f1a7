"""From a request to neighbours: what to search, the plan, and carrying it out."""
