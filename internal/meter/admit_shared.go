package meter

import (
	"context"
	"crypto/rand"

	"github.com/roostvm/roost/internal/store"
)

// In a cluster the database has the counts. A node counts and adds under one lock, so the limits
// on running machines and on creations are as exact as on one host.

// AdmissionLock names the lock under which an organization's machines are counted.
func AdmissionLock(org string) string { return "admissions/" + org }

// CheckPlaces is AdmitRunning by the records of all nodes, leaving out the machine with an id.
func (mt *Meter) CheckPlaces(ctx context.Context, q *store.Queries, org, apartFrom string, n int) error {
	var countErr error
	err := mt.AdmitRunning(org, n, func() int {
		var places store.CountPlacesRow
		places, countErr = q.CountPlaces(ctx, store.CountPlacesParams{Org: org, ApartFrom: apartFrom})
		return int(places.Running)
	})
	if countErr != nil {
		return countErr
	}
	return err
}

// AdmitBirths is AdmitRunning and AdmitCreations for a cluster. Call it in the transaction that
// inserts the machines, before it does.
func (mt *Meter) AdmitBirths(ctx context.Context, q *store.Queries, org string, n int) error {
	limits := mt.Limits(org)
	if limits.Running != None || limits.Creations != None {
		if err := q.Lock(ctx, AdmissionLock(org)); err != nil {
			return err
		}
	}
	if err := mt.CheckPlaces(ctx, q, org, "", n); err != nil {
		return err
	}
	now := mt.now()
	if limits.Creations != None {
		recent, err := q.CreationsAfter(ctx, store.CreationsAfterParams{Org: org, CreatedAt: now - limits.CreationWindow.Milliseconds()})
		if err == nil {
			err = admitAfter(org, limits, recent, n, now)
		}
		if err != nil {
			return err
		}
	}
	for range n {
		if err := q.InsertCreation(ctx, store.InsertCreationParams{Org: org, CreatedAt: now}); err != nil {
			return err
		}
	}
	return nil
}

func admitAfter(name string, limits Limits, creations []int64, n int, now int64) error {
	return (&org{name: name, limits: limits, creations: creations}).admitCreations(n, now)
}

// ClaimPlace has every node count a machine as running until release. It refuses one that does
// not run yet, if there is no place for it. It does nothing on one host, or without a limit.
func (mt *Meter) ClaimPlace(ctx context.Context, org, machineID string, runs bool) (release func(), _ error) {
	if !mt.cfg.Store.Shared() || mt.Limits(org).Running == None {
		return func() {}, nil
	}
	claim := rand.Text()
	err := mt.cfg.Store.WriteAlone(ctx, AdmissionLock(org), func(q *store.Queries) error {
		if !runs {
			if err := mt.CheckPlaces(ctx, q, org, machineID, 1); err != nil {
				return err
			}
		}
		return q.InsertRunningClaim(ctx, store.InsertRunningClaimParams{Claim: claim, Machine: machineID})
	})
	if err != nil {
		return nil, err
	}
	return func() { mt.releaseClaim(claim) }, nil
}

// releaseClaim leaves one that it cannot delete to Follow.
func (mt *Meter) releaseClaim(claim string) {
	ctx := context.Background()
	if mt.cfg.Store.Write(ctx, func(q *store.Queries) error { return q.DeleteRunningClaim(ctx, claim) }) != nil {
		mt.mu.Lock()
		defer mt.mu.Unlock()
		mt.unreleased = append(mt.unreleased, claim)
	}
}

// dropOldClaims deletes those of this node's last server.
func (mt *Meter) dropOldClaims(ctx context.Context) error {
	db := mt.cfg.Store
	if !db.Shared() {
		return nil
	}
	return db.Write(ctx, func(q *store.Queries) error { return q.DeleteRunningClaimsOfNode(ctx, db.Node()) })
}
