"""Tests of a version on an independent dataset."""
