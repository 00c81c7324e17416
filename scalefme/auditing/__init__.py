"""Random audits, and what they certify. docs/audits.md gives the method."""
