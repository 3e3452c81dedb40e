package template

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

const (
	// maxRunning builds run on a node, of which one organization has maxRunningOfOrg.
	maxRunning      = 8
	maxRunningOfOrg = 3
	// An organization has at most maxUnfinished builds under way, and keptBuilds on record.
	maxUnfinished = 32
	keptBuilds    = 200
	// startLimit is for the uploads, and buildLimit for all that follows, with the wait for a slot.
	startLimit = 2 * time.Hour
	buildLimit = 3 * time.Hour
)

// Status is where a build is.
type Status string

// A build waits for its steps, and is building from then on, in the queue too.
const (
	Waiting  Status = "waiting"
	Building Status = "building"
	Ready    Status = "ready"
	Failed   Status = "error"
)

var (
	errStopped    = fault.New(fault.Unavailable, "the server stopped during the build; start it again, and the steps that had finished come from the cache")
	errNotStarted = fault.New(fault.Gone, "the build was requested and never given its steps; start it again")
	errTooLong    = fault.New(fault.Gone, "the build took more than %v; start it again, and the steps that had finished come from the cache", buildLimit)
	errDeleted    = fault.New(fault.Gone, "the template was deleted during the build")
)

const internalReason = "the build failed on the server's side; the server's log has the cause, and roost doctor checks the host"

// Request asks for a build. A zero size is the default.
type Request struct {
	// Name may end in :TAG.
	Name string
	Tags []string
	machine.Size
}

// Build describes a build that has been requested.
type Build struct {
	ID, Template, Name string
	Tags               []string
}

// Report says how a build stands.
type Report struct {
	Status Status
	Log    []Entry
	// Reason and FailedStep are set for one that has failed, the latter if it had begun.
	Reason, FailedStep string
}

// job is a build whose end is not yet recorded.
type job struct {
	Build
	org     string
	size    machine.Size
	created time.Time
	log     buildLog
	cancel  context.CancelCauseFunc
	// orders gets the one order, and done is closed when the end is recorded.
	orders chan order
	done   chan struct{}

	// mu comes after the service's.
	mu sync.Mutex
	// started is a hash of the order, or empty before there is one.
	started string
	// displaced says that it has made way for another, and is ending.
	displaced bool
}

type order struct {
	principal auth.Principal
	spec      Spec
}

func (j *job) status() Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.started == "" {
		return Waiting
	}
	return Building
}

// displace ends the job, if it has no order yet.
func (j *job) displace() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.displaced = j.started == ""; j.displaced {
		j.cancel(errNotStarted)
	}
	return j.displaced
}

func (j *job) isDisplaced() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.displaced
}

// Request records a build, which waits for Start. It ends with p's token.
func (s *Service) Request(ctx context.Context, p auth.Principal, r Request) (Build, error) {
	name, tags, err := parseNew(p.Org, r.Name, r.Tags)
	if err != nil {
		return Build{}, err
	}
	if err := cmp.Or(machine.CheckSize(r.Size), checkTags(ctx, s.cfg.Store.Read, p.Org, name, tags)); err != nil {
		return Build{}, err
	}
	j := &job{
		Build: Build{ID: uuid.NewString(), Template: idOf(p.Org, name), Name: name, Tags: tags},
		org:   p.Org, size: r.Size, created: time.Now(), orders: make(chan order, 1), done: make(chan struct{}),
	}
	recorded := make(chan error, 1)
	if err := s.admit(j, p, recorded); err != nil {
		return Build{}, err
	}
	return j.Build, <-recorded
}

// admit gives a job its goroutine. One that was never started gives way, since an SDK
// that finds a file missing just leaves.
func (s *Service) admit(j *job, p auth.Principal, recorded chan<- error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Err() != nil {
		return errStopped
	}
	others := slices.DeleteFunc(s.jobsOfLocked(j.org, ""), (*job).isDisplaced)
	if len(others) >= maxUnfinished && !slices.ContainsFunc(others, (*job).displace) {
		return fault.Over(fault.Count{Limit: maxUnfinished, Current: len(others)},
			"the organization has %d builds under way, which is the limit; wait for one to end", len(others))
	}
	ctx, cancel := context.WithCancelCause(s.closing)
	j.cancel, s.unfinished[j.ID] = cancel, j
	s.background.Go(func() {
		defer s.release(j)
		defer s.cfg.Guard.Follow(p, machine.Info{}, cancel)()
		err := s.record(j)
		if recorded <- err; err == nil {
			s.finish(j, s.await(ctx, j))
		}
	})
	return nil
}

func (s *Service) release(j *job) {
	j.cancel(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.unfinished, j.ID)
	close(j.done)
}

// record adds a build, and forgets the oldest.
func (s *Service) record(j *job) error {
	ctx := context.Background()
	return s.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error {
		builds, err := q.ListTemplateBuilds(ctx, j.org)
		for _, old := range builds[min(len(builds), keptBuilds-1):] {
			if old.FinishedAt != 0 {
				err = errors.Join(err, q.DeleteTemplateBuild(ctx, old.ID))
			}
		}
		return errors.Join(err, q.InsertTemplateBuild(ctx, store.InsertTemplateBuildParams{
			ID: j.ID, Org: j.org, Node: s.cfg.Store.Node(), Template: j.Template, Name: j.Name,
			CPUs: int64(j.size.CPUs), MemoryBytes: j.size.MemoryBytes, Status: string(Building), CreatedAt: j.created.UnixMilli(),
		}))
	})
}

// await carries out the job's order when it comes.
func (s *Service) await(ctx context.Context, j *job) error {
	select {
	case o := <-j.orders:
		defer s.cfg.Guard.Follow(o.principal, machine.Info{}, j.cancel)()
		ctx, cancel := context.WithTimeoutCause(ctx, buildLimit, errTooLong)
		defer cancel()
		err := s.runInSlot(ctx, j, o)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	case <-time.After(startLimit):
		return errNotStarted
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// finish records a failure. A success was recorded with its images.
func (s *Service) finish(j *job, failure error) {
	if failure == nil {
		return
	}
	reason := strings.TrimSuffix(plain(failure.Error()), " with --user") // the agent speaks to the command line
	if fault.KindOf(failure) == fault.Internal {
		s.cfg.Log.Error("cannot build a template", "org", j.org, "template", j.Name, "build", j.ID, "error", failure)
		reason = internalReason
	}
	step, ctx := j.log.fail(reason), context.Background()
	s.tidy(s.cfg.Store.Write(ctx, func(q *store.Queries) error { return j.recordEnd(ctx, q, Failed, step, reason) }))
}

func (j *job) recordEnd(ctx context.Context, q *store.Queries, status Status, step, reason string) error {
	log, err := json.Marshal(j.log.all())
	if err != nil {
		return err
	}
	return q.FinishTemplateBuild(ctx, store.FinishTemplateBuildParams{
		ID: j.ID, Status: string(status), FailedStep: step, Reason: reason, FinishedAt: time.Now().UnixMilli(), Log: string(log),
	})
}

// jobsOf returns the unfinished builds of a template, or with "" of all, the oldest first.
func (s *Service) jobsOf(org, template string) []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobsOfLocked(org, template)
}

func (s *Service) jobsOfLocked(org, template string) (jobs []*job) {
	for _, j := range s.unfinished {
		if j.org == org && (template == "" || j.Template == template) {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *job) int { return a.created.Compare(b.created) })
	return jobs
}

func (s *Service) job(org, template, id string) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.unfinished[id]; j != nil && j.org == org && j.Template == template {
		return j
	}
	return nil
}

// Locate returns the id of a template, which need not exist yet, and the node that has one of
// its builds under way: the given one, or with "" the latest. That is empty if there is none.
func (s *Service) Locate(ctx context.Context, org, template, build string) (id, node string, _ error) {
	name := parseReference(org, template).name
	builds, err := s.cfg.Store.Read.LocateTemplateBuilds(ctx, store.LocateTemplateBuildsParams{Org: org, NameOrID: name})
	id = idOf(org, name)
	for _, b := range builds {
		if id = b.Template; b.FinishedAt == 0 && cmp.Or(build, b.ID) == b.ID {
			return id, b.Node, nil
		}
	}
	return id, "", err
}

// cancelBuilds ends a template's builds, and waits for them.
func (s *Service) cancelBuilds(org, template string) {
	jobs := s.jobsOf(org, template)
	for _, j := range jobs {
		j.cancel(errDeleted)
	}
	for _, j := range jobs {
		<-j.done
	}
}

// Start gives a build its steps, and returns at once. It may be repeated with the same.
func (s *Service) Start(ctx context.Context, p auth.Principal, template, id string, spec Spec) error {
	j := s.job(p.Org, template, id)
	if j == nil {
		report, err := s.Report(ctx, p, template, id)
		if err == nil && report.Status == Failed && report.FailedStep == "" {
			err = fault.New(fault.Invalid, "%s", report.Reason)
		}
		return err
	}
	if err := spec.check(); err != nil {
		return err
	}
	hash := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", spec)))
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.displaced:
		return errNotStarted
	case j.started == "":
		j.started = hash
		j.orders <- order{p, spec}
	case j.started != hash:
		return fault.New(fault.Invalid, "the build has been started with other steps; request another")
	}
	return nil
}

// Report says how a build stands, with all of its log so far.
func (s *Service) Report(ctx context.Context, p auth.Principal, template, id string) (Report, error) {
	if j := s.job(p.Org, template, id); j != nil {
		return Report{Status: j.status(), Log: j.log.all()}, nil
	}
	row, err := s.cfg.Store.Read.GetTemplateBuild(ctx, store.GetTemplateBuildParams{Org: p.Org, Template: template, ID: id})
	if missing(err) {
		return Report{}, fault.New(fault.NotFound, "build %.80q of the template %.80q not found; the server keeps an organization's latest %d", id, template, keptBuilds)
	} else if err != nil {
		return Report{}, err
	}
	report := Report{Status: Status(row.Status), Reason: row.Reason, FailedStep: row.FailedStep}
	if row.FinishedAt == 0 { // its end could not be recorded
		report.Status, report.Reason = Failed, internalReason
	}
	return report, json.Unmarshal([]byte(row.Log), &report.Log)
}
