package sprites

var _ = addAccessRows([]accessRow{
	{"POST /v1/sign-in-links", forViewers, ""},
	{"POST /v1/sprites/{name}/shell-links", forMembers, "expose exec"},
	{"GET /v1/sprites/{name}/shell-links", forMembers, "expose exec"},
	{"DELETE /v1/sprites/{name}/shell-links/{id}", forMembers, "expose exec"},
})
