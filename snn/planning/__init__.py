"""All that is decided before anything is allocated: the options, the blueprint of a job, and whether it fits."""
