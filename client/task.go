package client

import (
	"context"
	"net/http"
	"time"
)

// Task holds a machine awake until it expires. Programs in the machine make them.
type Task struct {
	Name    string    `json:"name"`
	Started time.Time `json:"started_at"` // or last renewed
	Expires time.Time `json:"expires_at"`
}

// Tasks returns the machine's tasks in order of name, without waking it.
func (m *Machine) Tasks(ctx context.Context) ([]Task, error) {
	type answer struct {
		Tasks []Task `json:"tasks"`
	}
	a, err := fetch[answer](ctx, m.client, request{method: http.MethodGet, path: m.path("/tasks")})
	return a.Tasks, err
}
