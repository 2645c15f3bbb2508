"""On-the-go field surveys: sampling sites, calibration on cores, maps and their export."""
