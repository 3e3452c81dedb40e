package machine

import (
	"context"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/meter"
)

const (
	// surveyRest is how many times as long as a survey took the next one waits, at least.
	surveyRest = 20
	// routineRest is the same without a disk limit, up to longestRest.
	routineRest = 500
	longestRest = 5 * time.Minute
)

// betweenSurveys stretches the meter's interval by what the last survey took. Under a disk
// limit it stretches less, since the meter counts on a survey soon after a machine's last write.
func betweenSurveys(interval, took time.Duration, diskLimit int64) time.Duration {
	if diskLimit == meter.None {
		interval = max(interval, min(routineRest*took, longestRest))
	}
	return max(interval, surveyRest*took)
}

// surveyor measures one organization's space, one survey at a time.
type surveyor struct {
	mu    sync.Mutex
	began time.Time // the latest that succeeded
	// settled says that it came after a writeback.
	settled bool
	took    time.Duration
}

func (mg *Manager) surveyorOf(org string) *surveyor {
	s, _ := mg.limits.surveyors.LoadOrStore(org, &surveyor{})
	return s.(*surveyor)
}

// measure tells the meter what an organization stores. Callers at the same time share
// a survey. With settle, it takes in the writes and deletions that the host has cached.
func (mg *Manager) measure(ctx context.Context, org string, settle bool) error {
	asked, s := time.Now(), mg.surveyorOf(org)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.began.After(asked) && (s.settled || !settle) {
		return nil
	}
	began := time.Now()
	if settle {
		mg.writeBack(org)
	}
	holdings := func() ([]meter.Holding, error) { return mg.holdings(ctx, org) }
	err := mg.cfg.Meter.Survey(org, holdings)
	if err == nil && mg.cfg.Meter.Standing(org).DiskFull && mg.yieldSteps(ctx, org) {
		err = mg.cfg.Meter.Survey(org, holdings)
	}
	if err == nil {
		s.began, s.settled, s.took = began, settle, time.Since(began)
	}
	return err
}

func (mg *Manager) watchStorage() {
	failedAt := map[string]time.Time{}
	mg.patrol(time.Second, func() time.Duration {
		rest := lull
		for _, org := range mg.cfg.Meter.Orgs() {
			s := mg.surveyorOf(org)
			s.mu.Lock()
			wait := betweenSurveys(mg.cfg.Meter.SurveyInterval(org), s.took, mg.cfg.Meter.Limits(org).DiskBytes) - time.Since(s.began)
			s.mu.Unlock()
			wait = max(wait, time.Minute-time.Since(failedAt[org]))
			if rest = min(rest, wait); wait > 0 {
				continue
			}
			if err := mg.measure(mg.closing, org, false); err != nil && mg.closing.Err() == nil {
				mg.cfg.Log.Error("cannot measure what is stored", "org", org, "error", err)
				failedAt[org] = time.Now()
			}
		}
		return rest
	})
}

// claimDisk admits something that stores about so many more bytes, within the
// organization's limit. Only a refusal waits for a survey, which finds what has just
// been deleted.
func (mg *Manager) claimDisk(ctx context.Context, org, verb string, bytes int64) (done func(), err error) {
	if done, err = mg.cfg.Meter.ClaimDisk(org, verb, bytes); err == nil {
		return done, nil
	}
	if err := mg.measure(ctx, org, true); err != nil {
		return nil, err
	}
	if done, err = mg.cfg.Meter.ClaimDisk(org, verb, bytes); err != nil && mg.yieldSteps(ctx, org) {
		return mg.claimDisk(ctx, org, verb, bytes)
	}
	return done, mg.cfg.Meter.Refused(org, err)
}

// needDisk is claimDisk for something whose size nobody knows beforehand.
func (mg *Manager) needDisk(ctx context.Context, org, verb string) error {
	done, err := mg.claimDisk(ctx, org, verb, 0)
	if err == nil {
		done()
	}
	return err
}

// AdmitImage refuses an image before its layers are fetched, if the organization is already at
// its disk limit. AddImage decides in the end.
func (mg *Manager) AdmitImage(ctx context.Context, org string) error {
	return mg.needDisk(ctx, org, "add an image")
}

// claimStorage is claimSpace for a copy of the machine that is kept, and so must also
// fit its organization's limit.
func (m *machine) claimStorage(ctx context.Context, verb string, memoryBytes int64) (release func(), err error) {
	var held int64
	if memoryBytes > 0 {
		held, _ = m.run.spec.Cgroup.MemoryHeld() // fails only for a runtime that has ended
	}
	done, err := m.mg.claimDisk(ctx, m.ref.Org, verb, held)
	if err != nil {
		return nil, err
	}
	freePool, err := m.mg.claimSpace(ctx, verb, lowSpace, memoryBytes)
	if err != nil {
		done()
		return nil, err
	}
	return func() { freePool(); done() }, nil
}
