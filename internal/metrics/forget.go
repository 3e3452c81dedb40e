package metrics

import "github.com/prometheus/client_golang/prometheus"

// Forget drops the series of an organization that has been deleted.
func (m *Metrics) Forget(org string) {
	m.wakes.DeletePartialMatch(prometheus.Labels{"org": org})
	m.webhooks.DeletePartialMatch(prometheus.Labels{"org": org})
}
