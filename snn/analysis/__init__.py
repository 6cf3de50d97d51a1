"""Statistics of recorded spikes. `snn.analysis.plots` draws them."""

from snn.analysis.statistics import correlation_matrix, correlations, cv, population_rate, rates, spectrum

__all__ = ["correlation_matrix", "correlations", "cv", "population_rate", "rates", "spectrum"]
