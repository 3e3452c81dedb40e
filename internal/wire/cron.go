package wire

import "time"

// OpCron takes a CronQuery and answers with a CronState.
const OpCron Op = "cron"

// CronQuery asks about the guest's crontabs.
type CronQuery struct {
	// After holds the answer back until the state's Version is another. With zero,
	// the agent reads the crontabs and answers at once.
	After uint64 `json:"after,omitzero"`
	// Due is the Next that the host has on record. In the first query after a boot,
	// it has the agent make up the runs that were missed from then on.
	Due time.Time `json:"due,omitzero"`
}

// CronState tells the host when the machine has to be awake.
type CronState struct {
	// Version starts at 1, and grows with each change to the rest.
	Version uint64 `json:"version"`
	// Next is when an entry is next due, or zero if none ever is.
	Next time.Time `json:"next,omitzero"`
	// Started is when the newest job that still runs began, or zero if none runs.
	Started time.Time `json:"started,omitzero"`
}
