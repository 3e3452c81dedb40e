package sprites

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

type task struct {
	Name      string    `json:"name"`
	StartedAt time.Time `json:"started_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

func toTask(t machine.Task) task { return task{t.Name, t.Started, t.Expires} }

func (a *api) listTasks(w http.ResponseWriter, r request) error {
	tasks, err := a.Machines.Tasks(r.Context(), r.ref())
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, struct {
		Tasks []task `json:"tasks"`
	}{jsonapi.Convert(tasks, toTask)})
	return nil
}

func (a *api) getTask(w http.ResponseWriter, r request) error {
	t, err := a.Machines.Task(r.Context(), r.ref(), r.PathValue("task"))
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusOK, toTask(t))
	return nil
}

// parseExpire reads seconds, quoted or not, or a duration. The manager judges its size.
func parseExpire(raw json.RawMessage) (time.Duration, error) {
	text := string(raw)
	_ = json.Unmarshal(raw, &text) // or it is no string
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(seconds) {
		return time.Duration(max(0, min(seconds, math.MaxInt32)) * float64(time.Second)), nil
	}
	lasts, err := time.ParseDuration(text)
	if err != nil {
		return 0, fault.New(fault.Invalid, `a task needs an expire in seconds or as a duration, such as 300 or "5m", not %.50q`, text)
	}
	return lasts, nil
}

// setTask makes a task, and for a PUT renews one too.
func (a *api) setTask(w http.ResponseWriter, r request) error {
	var body struct {
		Name   string          `json:"name"`
		Expire json.RawMessage `json:"expire"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	lasts, err := parseExpire(body.Expire)
	if err != nil {
		return err
	}
	options := machine.TaskOptions{Name: cmp.Or(r.PathValue("task"), body.Name), Lasts: lasts, Replace: r.Method == http.MethodPut}
	t, err := r.caller().SetTask(r.Context(), options)
	if err != nil {
		return err
	}
	status := http.StatusCreated
	if options.Replace {
		status = http.StatusOK
	}
	jsonapi.Write(w, status, toTask(t))
	return nil
}

func (a *api) deleteTask(w http.ResponseWriter, r request) error {
	if err := r.caller().DeleteTask(r.Context(), r.PathValue("task")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
