package sprites

// accessRow says who may take a route. Write it from what docs/teams.md promises, and
// not from the route's action: the test compares the two.
type accessRow struct {
	// route is as in "GET /v1/sprites/{name}/exec".
	route string
	who   audience
	// needs are the actions, with spaces between, that a token limited by action must
	// have. It is empty for a route that any token may take.
	needs string
}

// audience is the least standing that a route asks for.
type audience int

const (
	// forPublic needs no token.
	forPublic audience = iota
	forViewers
	forMembers
	// forUnscopedMembers is forMembers without the tokens that are limited by prefix or label.
	forUnscopedMembers
	// forAdmins leaves those tokens out too.
	forAdmins
	// forScrapers is the operator, and the tokens to which it has given the action metrics.
	forScrapers
	forOperator
	// forGuest is on a machine's own socket, and needs nothing.
	forGuest
)

var accessRows []accessRow

// addAccessRows is for each feature's file of rows: var _ = addAccessRows([]accessRow{…}).
func addAccessRows(rows []accessRow) bool {
	accessRows = append(accessRows, rows...)
	return true
}
