package machine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/store"
)

const (
	maxTasks         = 64
	maxTaskNameBytes = 128
	maxTaskTime      = time.Hour
)

// Task keeps a running machine from counting as idle, until it expires. It belongs
// to one boot id, so it ends with the processes that could have wanted it.
type Task struct {
	Name             string
	Started, Expires time.Time
}

// taskList is a copy of a machine's tasks in the store, for the idle watcher.
type taskList struct {
	mu     sync.Mutex // taken before the machine's mu
	bootID string     // whose tasks these are
	tasks  []Task
}

// tasksLocked returns the unexpired tasks of a boot.
func (m *machine) tasksLocked(ctx context.Context, bootID string) ([]Task, error) {
	list := &m.tasks
	if list.bootID != bootID {
		rows, err := m.mg.cfg.Store.Read.ListTasks(ctx, store.ListTasksParams{Machine: m.info().ID, BootID: bootID})
		if err != nil {
			return nil, err
		}
		list.bootID, list.tasks = bootID, nil
		for _, row := range rows {
			list.tasks = append(list.tasks, Task{Name: row.Name, Started: store.TimeOf(row.StartedAt), Expires: store.TimeOf(row.ExpiresAt)})
		}
	}
	list.tasks = slices.DeleteFunc(list.tasks, func(t Task) bool { return !t.Expires.After(time.Now()) })
	return slices.SortedFunc(slices.Values(list.tasks), func(a, b Task) int { return strings.Compare(a.Name, b.Name) }), nil
}

func (m *machine) currentTasks(ctx context.Context) ([]Task, error) {
	row := m.record()
	if State(row.State) == Stopped {
		return nil, nil
	}
	m.tasks.mu.Lock()
	defer m.tasks.mu.Unlock()
	return m.tasksLocked(ctx, row.BootID)
}

// heldAwake needs no turn. A machine that was paused in spite of its tasks may go
// on to hibernate.
func (m *machine) heldAwake() bool {
	if State(m.record().State) != Running {
		return false
	}
	tasks, err := m.currentTasks(m.mg.closing)
	return len(tasks) > 0 || err != nil
}

// Tasks returns a machine's tasks in order of name, without waking it.
func (mg *Manager) Tasks(ctx context.Context, ref Ref) ([]Task, error) {
	m, err := mg.find(ref)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err // for a Caller, the name may have passed to another machine
	}
	return m.currentTasks(ctx)
}

// Task returns one of a machine's tasks.
func (mg *Manager) Task(ctx context.Context, ref Ref, name string) (Task, error) {
	tasks, err := mg.Tasks(ctx, ref)
	if err != nil {
		return Task{}, err
	}
	if i := taskIndex(tasks, name); i >= 0 {
		return tasks[i], nil
	}
	return Task{}, noTask(name)
}

func taskIndex(tasks []Task, name string) int {
	return slices.IndexFunc(tasks, func(t Task) bool { return t.Name == name })
}

func noTask(name string) error {
	return fault.New(fault.NotFound, "there is no task %.80q, or it has expired; run: sprite-env tasks list", name)
}

// TaskOptions describes a task.
type TaskOptions struct {
	Name string
	// Lasts counts from now.
	Lasts time.Duration
	// Replace renews a task of that name, which is otherwise a conflict.
	Replace bool
}

func (o TaskOptions) check() error {
	unfit := func(r rune) bool { return !unicode.IsPrint(r) || r == '/' || r == utf8.RuneError }
	if strings.Trim(o.Name, ".") == "" || len(o.Name) > maxTaskNameBytes || strings.ContainsFunc(o.Name, unfit) {
		return fault.New(fault.Invalid, "a task needs a name of 1 to %d bytes of printable text with no slash, not %.80q", maxTaskNameBytes, o.Name)
	}
	if o.Lasts <= 0 || o.Lasts > maxTaskTime {
		return fault.New(fault.Invalid, "a task's expire must be above 0 and at most %.0f seconds; for longer work, renew the task before it expires", maxTaskTime.Seconds())
	}
	return nil
}

// SetTask makes or renews a task of the calling machine.
func (c *Caller) SetTask(ctx context.Context, opts TaskOptions) (Task, error) {
	if err := opts.check(); err != nil {
		return Task{}, err
	}
	now := time.Now()
	task := Task{Name: opts.Name, Started: store.TimeOf(now.UnixMilli()), Expires: store.TimeOf(now.Add(opts.Lasts).UnixMilli())}
	err := c.changeTasks(ctx, func(tasks []Task) ([]Task, error) {
		switch i := taskIndex(tasks, task.Name); {
		case i >= 0 && !opts.Replace:
			return nil, fault.New(fault.Conflict, "task %q already exists; renew it with PUT in place of POST", task.Name)
		case i >= 0:
			return slices.Replace(tasks, i, i+1, task), nil
		case len(tasks) >= maxTasks:
			return nil, fault.Over(fault.Count{Limit: maxTasks, Current: len(tasks)},
				"a machine may have %d tasks; renew one, or end one with: sprite-env tasks delete NAME", maxTasks)
		}
		return append(tasks, task), nil
	})
	if err != nil {
		return Task{}, err
	}
	c.m.dataArrived() // it may have begun to fall asleep
	return task, nil
}

// DeleteTask ends a task of the calling machine.
func (c *Caller) DeleteTask(ctx context.Context, name string) error {
	c.m.touch() // or it could sleep before it has the answer
	return c.changeTasks(ctx, func(tasks []Task) ([]Task, error) {
		i := taskIndex(tasks, name)
		if i < 0 {
			return nil, noTask(name)
		}
		return slices.Delete(tasks, i, i+1), nil
	})
}

// changeTasks replaces all the machine's rows, which clears away those that have
// expired or belong to an earlier boot.
func (c *Caller) changeTasks(ctx context.Context, change func([]Task) ([]Task, error)) error {
	m := c.m
	m.tasks.mu.Lock()
	defer m.tasks.mu.Unlock()
	info := m.info()
	tasks, err := m.tasksLocked(ctx, info.BootID)
	if err == nil {
		tasks, err = change(tasks)
	}
	if err == nil && info.BootID != c.bootID {
		err = guest.ErrLost
	}
	if err != nil {
		return err
	}
	// A power cut, which could undo this, ends the boot too.
	err = m.mg.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error {
		err := q.DeleteTasks(ctx, info.ID)
		for i := 0; err == nil && i < len(tasks); i++ {
			err = q.InsertTask(ctx, store.InsertTaskParams{
				Machine: info.ID, BootID: info.BootID, Name: tasks[i].Name,
				StartedAt: tasks[i].Started.UnixMilli(), ExpiresAt: tasks[i].Expires.UnixMilli(),
			})
		}
		return err
	})
	if err == nil {
		m.tasks.tasks = tasks
	}
	return err
}
