"""The findings that padfuzz itself made, one folder each."""
