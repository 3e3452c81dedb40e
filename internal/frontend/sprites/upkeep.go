package sprites

import (
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

func (a *api) upkeepRoutes() []route {
	return []route{
		{http.MethodGet, one + "/check", auth.Read, a.checkMachine},
		{http.MethodPost, one + "/upgrade", auth.Lifecycle, a.upgradeMachine},
	}
}

func (a *api) checkMachine(w http.ResponseWriter, r request) error {
	began := time.Now()
	health, err := a.Machines.Check(r.Context(), r.ref())
	if err != nil {
		return err
	}
	status := "healthy"
	if !health.Healthy {
		status = "unhealthy"
	}
	jsonapi.Write(w, http.StatusOK, struct {
		SpriteName string        `json:"sprite_name"`
		SpriteID   string        `json:"sprite_id"`
		Status     string        `json:"status"`
		Reason     string        `json:"reason,omitempty"`
		CheckedAt  time.Time     `json:"checked_at"`
		Elapsed    int64         `json:"elapsed"`
		State      machine.State `json:"state"`
	}{health.Name, health.ID, status, health.Reason, began.UTC(), time.Since(began).Milliseconds(), health.State})
	return nil
}

func (a *api) upgradeMachine(w http.ResponseWriter, r request) error {
	info, restarted, err := a.Machines.Upgrade(r.Context(), r.ref())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		sprite
		Restarted bool `json:"restarted"`
	}{a.toSprite(r, info), restarted})
	return nil
}
