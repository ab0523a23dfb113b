"""Delimited text and LabVIEW files: finding the table, and parsing its rows."""
