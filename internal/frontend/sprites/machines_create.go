package sprites

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

type createRequest struct {
	Name   string `json:"name"`
	Config struct {
		CPUs      int    `json:"cpus"`
		RAMMB     int64  `json:"ram_mb"`
		StorageGB int64  `json:"storage_gb"`
		Region    string `json:"region"`
		// Early versions of the JavaScript SDK use these spellings.
		OldRAMMB     int64 `json:"ramMB"`
		OldStorageGB int64 `json:"storageGB"`
	} `json:"config"`
	Environment map[string]string `json:"environment"`
	Labels      []string          `json:"labels"`
	Runtime     string            `json:"runtime"`
	URLSettings urlSettings       `json:"url_settings"`

	Image       string   `json:"image"`
	Isolation   string   `json:"isolation"`
	CPUs        int      `json:"cpus"`
	MemoryBytes int64    `json:"memory_bytes"`
	DiskBytes   int64    `json:"disk_bytes"`
	Processes   int      `json:"processes"`
	Volumes     []mount  `json:"volumes"`
	Networks    []string `json:"networks"`

	NetworkPolicy json.RawMessage `json:"network_policy"`
	allowance
	whereabouts
}

// asked heeds the Sprites SDKs' region only if there is one of that name, since their code names Fly.io's.
func (c createRequest) asked(rt *forward.Router) whereabouts {
	if c.Region == "" && rt.HasRegion(c.Config.Region) {
		c.Region = c.Config.Region
	}
	return c.whereabouts
}

// options merges the two ways to give a size. The manager judges the result.
func (c createRequest) options() (machine.Options, error) {
	ramMB := cmp.Or(c.Config.RAMMB, c.Config.OldRAMMB)
	storageGB := cmp.Or(c.Config.StorageGB, c.Config.OldStorageGB)
	for _, size := range []struct {
		name         string
		value, limit int64
	}{
		{"config.cpus", int64(c.Config.CPUs), math.MaxInt32},
		{"config.ram_mb", ramMB, math.MaxInt64 / mebibyte},
		{"config.storage_gb", storageGB, math.MaxInt64 / gibibyte},
		{"cpus", int64(c.CPUs), math.MaxInt32},
		{"memory_bytes", c.MemoryBytes, math.MaxInt64},
		{"disk_bytes", c.DiskBytes, math.MaxInt64},
		{"processes", int64(c.Processes), math.MaxInt32},
	} {
		if size.value < 0 || size.value > size.limit {
			return machine.Options{}, fault.New(fault.Invalid, "%s cannot be %d; leave it out for the default", size.name, size.value)
		}
	}
	// Sprites' other runtime, "dev", is the name of an image here.
	if c.Image == "" && c.Runtime != "default" {
		c.Image = c.Runtime
	}
	return machine.Options{
		Image:       c.Image,
		Isolation:   c.Isolation,
		CPUs:        cmp.Or(c.CPUs, c.Config.CPUs),
		MemoryBytes: cmp.Or(c.MemoryBytes, ramMB*mebibyte),
		DiskBytes:   cmp.Or(c.DiskBytes, storageGB*gibibyte),
		Processes:   c.Processes,
		Env:         c.Environment,
		Labels:      c.Labels,
		Volumes:     jsonapi.Convert(c.Volumes, fromMount),
		Networks:    c.Networks,
		URL:         machine.URLSettings(c.URLSettings),
		Allowance:   machine.Allowance(c.allowance),
	}, nil
}

func (a *api) createMachine(w http.ResponseWriter, r request) error {
	var body createRequest
	if err := readJSON(r, &body); err != nil {
		return err
	}
	options, err := body.options()
	if err != nil {
		return err
	}
	if _, err := a.need(r, body.asked(a.Router)); err != nil {
		return err
	}
	if err := r.mayJoin(options.Networks); err != nil {
		return err
	}
	if options.Egress, err = r.firstPolicy(body.NetworkPolicy); err != nil {
		return err
	}
	if options, err = a.Guard.Create(r.principal, body.Name, options); err != nil {
		return err
	}
	info, report, err := timed(r, func(r request) (machine.Info, error) {
		return a.createAndBuild(r, machine.Ref{Org: r.principal.Org, Name: body.Name}, options)
	})
	if err != nil {
		return a.Guard.Discreet(r.Context(), r.principal, err, jsonapi.Convert(body.Volumes, func(m mount) string { return m.Volume })...)
	}
	jsonapi.Write(w, http.StatusCreated, timedSprite{a.toSprite(r, info), report})
	return nil
}
