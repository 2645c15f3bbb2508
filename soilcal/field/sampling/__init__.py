"""Selection of sampling sites, pairing of cores with readings, and calibration on those cores."""
