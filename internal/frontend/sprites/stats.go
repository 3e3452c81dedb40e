package sprites

import (
	"math"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/meter"
)

type stats struct {
	State         machine.State `json:"state"`
	Limits        size          `json:"limits"`
	Now           load          `json:"now"`
	DiskUsedBytes int64         `json:"disk_used_bytes"`
	Since         time.Time     `json:"since"`
	Until         time.Time     `json:"until"`
	StepSeconds   int64         `json:"step_seconds"`
	Samples       []sample      `json:"samples"`
}

type load struct {
	CPUs        float64 `json:"cpus"`
	MemoryBytes int64   `json:"memory_bytes"`
	StoredBytes int64   `json:"stored_bytes"`
}

type sample struct {
	Start          time.Time `json:"start"`
	Seconds        float64   `json:"seconds"`
	RunningSeconds float64   `json:"running_seconds"`
	load
}

func toSample(s meter.Sample) sample {
	seconds := func(d time.Duration) float64 { return float64(d.Milliseconds()) / 1e3 }
	return sample{s.Start, seconds(s.Length), seconds(s.Running), load{math.Round(s.CPUs*1e6) / 1e6, s.MemoryBytes, s.StoredBytes}}
}

func (a *api) getStats(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	if p.Err != nil {
		return p.Err
	}
	s, err := a.Machines.Stats(r.Context(), r.ref(), p.Get("range"))
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, stats{
		State: s.Machine.State, Limits: size{s.Machine.CPUs, s.MemoryLimit, s.Machine.DiskBytes}, Now: toSample(s.Now).load, DiskUsedBytes: s.DiskUsed,
		Since: s.Since, Until: s.Until, StepSeconds: int64(s.Step / time.Second), Samples: jsonapi.Convert(s.Samples, toSample),
	})
	return nil
}
