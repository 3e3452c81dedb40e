package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

const (
	orgsPath    = "/v1/organizations"
	membersPath = "/v1/members"
)

// Organization has machines, members and tokens of its own.
type Organization struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created_at,omitzero"`
}

// CreateOrganization makes an empty organization. Only the server's operator may,
// and acts in it through [WithOrg].
func (c *Client) CreateOrganization(ctx context.Context, name string) (Organization, error) {
	return fetch[Organization](ctx, c, request{method: http.MethodPost, path: orgsPath, json: Organization{Name: name}})
}

// Organizations returns the token's organization, or for the operator all of them.
func (c *Client) Organizations(ctx context.Context) ([]Organization, error) {
	list, err := fetch[struct{ Organizations []Organization }](ctx, c, request{method: http.MethodGet, path: orgsPath})
	return list.Organizations, err
}

// DeleteOrganization deletes an organization that has no machine, volume or image,
// with its members, tokens and settings.
func (c *Client) DeleteOrganization(ctx context.Context, name string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: orgsPath + "/" + url.PathEscape(name)})
}

// Role is a standing in an organization.
type Role string

// The roles. Each may do all that the one before it may.
const (
	RoleViewer Role = "viewer"
	RoleMember Role = "member"
	RoleAdmin  Role = "admin"
)

// Member is a user's place in an organization.
type Member struct {
	UserID string `json:"user_id"`
	Email  string `json:"email"`
	Role   Role   `json:"role"`
	// SignedIn says that the user has signed in with the server's provider.
	SignedIn bool      `json:"signed_in"`
	Added    time.Time `json:"added_at"`
}

type memberChange struct {
	Email string `json:"email,omitempty"`
	Role  Role   `json:"role,omitempty"`
}

func memberPath(email string) string { return membersPath + "/" + url.PathEscape(email) }

// Members returns the organization's members, in order of address.
func (c *Client) Members(ctx context.Context) ([]Member, error) {
	list, err := fetch[struct{ Members []Member }](ctx, c, request{method: http.MethodGet, path: membersPath})
	return list.Members, err
}

// AddMember makes a member. The empty role stands for [RoleMember].
func (c *Client) AddMember(ctx context.Context, email string, role Role) (Member, error) {
	return fetch[Member](ctx, c, request{method: http.MethodPost, path: membersPath, json: memberChange{email, role}})
}

// SetRole changes a member's role, and with it what their tokens may do.
func (c *Client) SetRole(ctx context.Context, email string, role Role) (Member, error) {
	return fetch[Member](ctx, c, request{method: http.MethodPut, path: memberPath(email), json: memberChange{Role: role}})
}

// RemoveMember ends a membership and its tokens. The member's machines stay.
func (c *Client) RemoveMember(ctx context.Context, email string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: memberPath(email)})
}
