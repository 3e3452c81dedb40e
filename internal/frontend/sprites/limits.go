package sprites

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/meter"
)

type standing struct {
	Organization   string      `json:"organization"`
	Limits         orgLimits   `json:"limits"`
	Used           *limitsUsed `json:"used,omitempty"`
	RenewsAt       time.Time   `json:"renews_at"`
	AllowanceSpent bool        `json:"allowance_spent"`
	DiskFull       bool        `json:"disk_full"`
}

// orgLimits has null where there is no limit.
type orgLimits struct {
	Creations             *int64 `json:"creations"`
	CreationWindowSeconds int64  `json:"creation_window_seconds"`
	Running               *int64 `json:"running"`
	Warm                  *int64 `json:"warm"`
	DiskBytes             *int64 `json:"disk_bytes"`
	RuntimeSeconds        *int64 `json:"runtime_seconds"`
}

type limitsUsed struct {
	Creations      int64 `json:"creations"`
	Running        int   `json:"running"`
	Warm           int   `json:"warm"`
	DiskBytes      int64 `json:"disk_bytes"`
	RuntimeSeconds int64 `json:"runtime_seconds"`
}

// countLimits goes with the counts of a list.
type countLimits struct {
	RunningLimit *int64 `json:"running_limit,omitempty"`
	WarmLimit    *int64 `json:"warm_limit,omitempty"`
}

func (a *api) countLimits(org string) countLimits {
	l := a.Meter.Meter.Limits(org)
	return countLimits{limitOrNull(l.Running), limitOrNull(l.Warm)}
}

func limitOrNull(limit int64) *int64 {
	if limit == meter.None {
		return nil
	}
	return &limit
}

func writeStanding(w http.ResponseWriter, r request, s machine.Standing) {
	l := s.Limits
	answer := standing{
		Organization: r.principal.Org, RenewsAt: s.Renews, AllowanceSpent: s.AllowanceSpent, DiskFull: s.DiskFull,
		Limits: orgLimits{
			Creations: limitOrNull(l.Creations), CreationWindowSeconds: int64(l.CreationWindow / time.Second),
			Running: limitOrNull(l.Running), Warm: limitOrNull(l.Warm), DiskBytes: limitOrNull(l.DiskBytes),
		},
	}
	if l.Runtime != meter.None {
		answer.Limits.RuntimeSeconds = new(int64(l.Runtime / time.Second))
	}
	if r.principal.Authorize(auth.Read, auth.Target{Kind: auth.OnShared}) == nil {
		answer.Used = &limitsUsed{s.Creations, s.Running, s.Paused, s.StoredBytes, int64(s.Runtime / time.Second)}
	}
	jsonapi.Write(w, http.StatusOK, answer)
}

func (a *api) getLimits(w http.ResponseWriter, r request) error {
	s, err := a.Machines.Standing(r.Context(), r.principal.Org)
	if err == nil {
		writeStanding(w, r, s)
	}
	return err
}

// limitSetters are by the name of the field. Each takes meter.None too.
var limitSetters = map[string]func(*meter.Limits, int64){
	"creations":               func(l *meter.Limits, n int64) { l.Creations = n },
	"creation_window_seconds": func(l *meter.Limits, n int64) { l.CreationWindow = limitSeconds(n) },
	"running":                 func(l *meter.Limits, n int64) { l.Running = n },
	"warm":                    func(l *meter.Limits, n int64) { l.Warm = n },
	"disk_bytes":              func(l *meter.Limits, n int64) { l.DiskBytes = n },
	"runtime_seconds":         func(l *meter.Limits, n int64) { l.Runtime = limitSeconds(n) },
}

// limitSeconds keeps a number that is too large from overflowing into one that fits.
func limitSeconds(n int64) time.Duration {
	if n == meter.None {
		return meter.None
	}
	return time.Duration(min(n, int64(meter.MaxRuntime/time.Second)+1)) * time.Second
}

// readLimitChanges refuses a field that it does not know, which would otherwise leave
// the operator believing in a limit.
func readLimitChanges(r request) (map[string]int64, error) {
	var fields map[string]json.RawMessage
	if err := readJSON(r, &fields); err != nil {
		return nil, err
	}
	names := strings.Join(slices.Sorted(maps.Keys(limitSetters)), ", ")
	if len(fields) == 0 {
		return nil, fault.New(fault.Invalid, "the body names no limit; the limits are: %s", names)
	}
	changes := map[string]int64{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		n := int64(meter.None) // which null leaves
		if limitSetters[name] == nil {
			return nil, fault.New(fault.Invalid, "there is no limit %.50q; the limits are: %s", name, names)
		}
		if json.Unmarshal(fields[name], &n) != nil || n < meter.None {
			return nil, fault.New(fault.Invalid, "%s must be a whole number, 0 or more, or null for no limit, not %.50q", name, fields[name])
		}
		changes[name] = n
	}
	return changes, nil
}

func (a *api) setLimits(w http.ResponseWriter, r request) error {
	changes, err := readLimitChanges(r)
	if err != nil {
		return err
	}
	s, err := a.Machines.SetLimits(r.Context(), r.principal.Org, func(l *meter.Limits) {
		for name, n := range changes {
			limitSetters[name](l, n)
			if n == meter.None {
				r.note(name, "none")
			} else {
				r.note(name, strconv.FormatInt(n, 10))
			}
		}
	})
	if err == nil {
		writeStanding(w, r, s)
	}
	return err
}
