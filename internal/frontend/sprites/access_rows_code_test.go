package sprites

var _ = addAccessRows([]accessRow{
	{"POST /v1/sprites/{name}/code/run", forMembers, "exec"},
	{"GET /v1/sprites/{name}/code/contexts", forMembers, "exec"},
	{"POST /v1/sprites/{name}/code/contexts", forMembers, "exec"},
	{"POST /v1/sprites/{name}/code/contexts/{id}/restart", forMembers, "exec"},
	{"DELETE /v1/sprites/{name}/code/contexts/{id}", forMembers, "exec"},
})
