package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

const queryTimeout = 5 * time.Second

// Sources are what is read at each scrape. None of it wakes a machine.
type Sources struct {
	Store   *store.Store
	Journal *journal.Journal
	// Pool describes the pool's filesystem, and DataDir is on the host's.
	Pool     func() (disk.Capacity, error)
	DataDir  string
	States   func(org string) map[machine.State]int
	Memory   func() (machine.HostMemory, error)
	Usage    func() []meter.Total
	Refusals func() map[egress.Reason]int64
}

// Describe implements prometheus.Collector. With no descriptions, Collect may send any.
func (Sources) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s Sources) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	out := sink(metrics)
	out.counter("roost_journal_dropped_total", "Audit entries and events that found their queue full.", float64(s.Journal.Dropped()))
	for reason, count := range s.Refusals() {
		out.counter("roost_egress_refusals_total", "Names and connections that were refused to machines.", float64(count), "reason", string(reason))
	}
	s.usage(out)
	if err := errors.Join(s.machines(ctx, out), s.space(out), s.memory(out)); err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
}

func (s Sources) machines(ctx context.Context, out sink) error {
	orgs, err := s.Store.Read.MeteredOrgs(ctx)
	for _, org := range orgs {
		byState := s.States(org)
		for _, state := range []machine.State{machine.Running, machine.Paused, machine.Hibernated, machine.Stopped} {
			out.gauge("roost_machines", "Machines by state.", float64(byState[state]), "org", org, "state", string(state))
		}
	}
	return err
}

func (s Sources) space(out sink) error {
	pool, poolErr := s.Pool()
	if poolErr == nil {
		out.gauge("roost_pool_size_bytes", "Size of the pool, which may grow.", float64(pool.Bytes))
		out.gauge("roost_pool_free_bytes", "Free space in the pool.", float64(pool.FreeBytes))
	}
	host, hostErr := disk.CapacityOf(s.DataDir)
	if hostErr == nil {
		out.gauge("roost_host_disk_size_bytes", "Size of the filesystem that holds the data directory.", float64(host.Bytes))
		out.gauge("roost_host_disk_free_bytes", "Free space on the filesystem that holds the data directory.", float64(host.FreeBytes))
	}
	return errors.Join(poolErr, hostErr)
}

func (s Sources) memory(out sink) error {
	host, err := s.Memory()
	if err == nil {
		out.gauge("roost_host_memory_size_bytes", "Memory of the host, or the limit of the server's cgroup.", float64(host.TotalBytes))
		out.gauge("roost_host_memory_available_bytes", "Memory that can yet be used.", float64(host.AvailableBytes))
		out.gauge("roost_host_memory_reserve_bytes", "Available memory below which no machine starts.", float64(host.ReserveBytes))
	}
	return err
}

func (s Sources) usage(out sink) {
	const mebibyte = 1 << 20
	for _, t := range s.Usage() {
		org := []string{"org", t.Org}
		out.counter("roost_usage_running_seconds_total", "Time that machines have run.", float64(t.RunningMillis)/1e3, org...)
		out.counter("roost_usage_cpu_seconds_total", "Processor time of machines.", float64(t.CPUMicros)/1e6, org...)
		out.counter("roost_usage_memory_byte_seconds_total", "Memory of machines, over time.", float64(t.MemoryMiBSeconds)*mebibyte, org...)
		out.counter("roost_usage_written_bytes_total", "Written by machines to their disks.", float64(t.WrittenBytes), org...)
		out.counter("roost_usage_sent_bytes_total", "Sent out by machines.", float64(t.SentBytes), org...)
		out.counter("roost_usage_received_bytes_total", "Received by machines in return.", float64(t.ReceivedBytes), org...)
		out.gauge("roost_usage_stored_bytes", "Stored now.", float64(t.StoredBytes), org...)
		out.gauge("roost_usage_month_running_seconds", "Time that machines have run in this calendar month.", t.Runtime.Seconds(), org...)
		if t.Limits.Runtime != meter.None {
			out.gauge("roost_limit_month_running_seconds", "The monthly allowance, if there is one.", t.Limits.Runtime.Seconds(), org...)
		}
		if t.Limits.DiskBytes != meter.None {
			out.gauge("roost_limit_stored_bytes", "The limit on what is stored, if there is one.", float64(t.Limits.DiskBytes), org...)
		}
	}
}

// sink takes samples, whose labels are names and values in turn.
type sink chan<- prometheus.Metric

func (out sink) gauge(name, help string, value float64, labels ...string) {
	out.send(prometheus.GaugeValue, name, help, value, labels)
}

func (out sink) counter(name, help string, value float64, labels ...string) {
	out.send(prometheus.CounterValue, name, help, value, labels)
}

func (out sink) send(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	named := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		named[labels[i]] = labels[i+1]
	}
	desc := prometheus.NewDesc(name, help, nil, named)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	out <- metric
}
