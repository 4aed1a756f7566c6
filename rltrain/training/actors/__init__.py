"""Collecting in other processes, on this machine or a Ray cluster, while this one learns."""
