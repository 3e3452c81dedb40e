package auth

import (
	"cmp"
	"context"
	"maps"
	"net/mail"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const maxEmail = 254

// User is a person, who lasts as long as any of their memberships.
type User struct {
	ID, Email string
	// Issuer and Subject are who they are to a sign-in provider, from their first sign-in on.
	Issuer, Subject string
}

// Member is a user's place in an organization.
type Member struct {
	Org string
	User
	Role  Role
	Added time.Time
}

type membership struct{ org, userID string }

// ParseEmail returns an address in the form in which it is kept. It takes ASCII
// only, since other letters can fold into it and so pass for another's address.
func ParseEmail(text string) (string, error) {
	text = strings.TrimSpace(text)
	address, err := mail.ParseAddress(text)
	if err != nil || address.Address != text || len(text) > maxEmail || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", invalid("%.80q is not an email address in ASCII, such as dev@example.com", text)
	}
	return strings.ToLower(text), nil
}

func (t *Tokens) findUser(match func(User) bool) (User, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, user := range t.users {
		if match(user) {
			return user, true
		}
	}
	return User{}, false
}

// UserByEmail finds a user, whatever the case of the address.
func (t *Tokens) UserByEmail(email string) (User, bool) {
	email, err := ParseEmail(email)
	return t.findUser(func(u User) bool { return err == nil && u.Email == email })
}

// UserByIdentity finds the user that Link has tied to an identity.
func (t *Tokens) UserByIdentity(issuer, subject string) (User, bool) {
	return t.findUser(func(u User) bool { return subject != "" && u.Issuer == issuer && u.Subject == subject })
}

// EmailOf returns a user's address, or "" for one who is no longer a member.
func (t *Tokens) EmailOf(userID string) string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.users[userID].Email
}

// Link ties a user to an identity. Within one issuer that is for good, so that an
// address which passes to another person does not bring its memberships along.
func (t *Tokens) Link(ctx context.Context, userID, issuer, subject string) error {
	if err := t.changing.Lock(ctx); err != nil {
		return err
	}
	defer t.changing.Unlock()
	user, ok := t.users[userID]
	other, taken := t.UserByIdentity(issuer, subject)
	switch {
	case !ok:
		return forbid("you are no longer a member of any organization")
	case taken && other.ID == userID:
		return nil
	case taken || user.Subject != "" && user.Issuer == issuer:
		return forbid("%s has signed in as another account of this provider; an admin must remove that member from each organization, and add them again", user.Email)
	}
	user.Issuer, user.Subject = issuer, subject
	return t.change(ctx, func(ctx context.Context, q *store.Queries) error {
		return q.SaveUser(ctx, store.SaveUserParams(user))
	}, func() { t.users[userID] = user })
}

// toMember needs a lock.
func (t *Tokens) toMember(row store.Member) Member {
	return Member{Org: row.Org, User: t.users[row.UserID], Role: Role(row.Role), Added: store.TimeOf(row.CreatedAt)}
}

func (t *Tokens) membersWhere(match func(membership) bool) (members []Member) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for key, row := range t.members {
		if match(key) {
			members = append(members, t.toMember(row))
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.Org, b.Org), cmp.Compare(a.Email, b.Email)) })
	return members
}

// Members returns an organization's members, in order of address.
func (t *Tokens) Members(org string) []Member {
	return t.membersWhere(func(m membership) bool { return m.org == org })
}

// Memberships returns a user's places, in order of organization.
func (t *Tokens) Memberships(userID string) []Member {
	return t.membersWhere(func(m membership) bool { return m.userID == userID })
}

// memberLocked needs changing.
func (t *Tokens) memberLocked(org, email string) (Member, error) {
	user, _ := t.UserByEmail(email)
	row, ok := t.members[membership{org, user.ID}]
	if !ok {
		return Member{}, fault.New(fault.NotFound, "%.80q is not a member of %s; run: roost member list", email, org)
	}
	return t.toMember(row), nil
}

// Join makes a member on the server's own authority. One who is a member keeps their role.
func (t *Tokens) Join(ctx context.Context, org, email string, role Role) (Member, error) {
	if err := t.changing.Lock(ctx); err != nil {
		return Member{}, err
	}
	defer t.changing.Unlock()
	if member, err := t.memberLocked(org, email); err == nil {
		return member, nil
	}
	return t.saveMemberLocked(ctx, org, email, role)
}

// AddMember makes a member of by's organization.
func (t *Tokens) AddMember(ctx context.Context, by Principal, email string, role Role) (Member, error) {
	if err := t.changing.Lock(ctx); err != nil {
		return Member{}, err
	}
	defer t.changing.Unlock()
	if err := by.Authorize(Admin, Target{Kind: OnMember, Role: role}); err != nil {
		return Member{}, err
	}
	if member, err := t.memberLocked(by.Org, email); err == nil {
		return Member{}, fault.New(fault.Conflict, "%s is a member already, with the role %s; to change that, run: roost member set", member.Email, member.Role)
	}
	return t.saveMemberLocked(ctx, by.Org, email, role)
}

// SetRole changes a member's role, and with it what their tokens may do. A lower one
// ends their open requests.
func (t *Tokens) SetRole(ctx context.Context, by Principal, email string, role Role) (Member, error) {
	if err := t.changing.Lock(ctx); err != nil {
		return Member{}, err
	}
	defer t.changing.Unlock()
	member, err := t.memberLocked(by.Org, email)
	if err := cmp.Or(by.Authorize(Admin, Target{Kind: OnMember, Role: role}), by.Authorize(Admin, Target{Kind: OnMember, Role: member.Role}), err); err != nil {
		return Member{}, err
	}
	return t.saveMemberLocked(ctx, by.Org, email, role)
}

func (t *Tokens) saveMemberLocked(ctx context.Context, org, email string, role Role) (Member, error) {
	email, emailErr := ParseEmail(email)
	role, roleErr := ParseRole(string(role))
	if err := cmp.Or(emailErr, roleErr); err != nil {
		return Member{}, err
	}
	if _, ok := t.orgs[org]; !ok {
		return Member{}, errNoOrg(org)
	}
	user, known := t.UserByEmail(email)
	if !known {
		user = User{ID: newID(), Email: email}
	}
	key := membership{org, user.ID}
	row := store.Member{Org: org, UserID: user.ID, Role: string(role), CreatedAt: cmp.Or(t.members[key].CreatedAt, time.Now().UnixMilli())}
	err := t.change(ctx, func(ctx context.Context, q *store.Queries) error {
		return cmp.Or(q.SaveUser(ctx, store.SaveUserParams(user)), q.SaveMember(ctx, store.SaveMemberParams(row)))
	}, func() {
		t.users[user.ID], t.members[key] = user, row
		for _, k := range t.byID {
			if k.Org == org {
				t.refreshLocked(k)
			}
		}
	})
	return t.toMember(row), err
}

// RemoveMember ends a membership, the member's tokens, and the tokens that those made.
// The member's machines stay.
func (t *Tokens) RemoveMember(ctx context.Context, by Principal, email string) error {
	if err := t.changing.Lock(ctx); err != nil {
		return err
	}
	defer t.changing.Unlock()
	member, err := t.memberLocked(by.Org, email)
	if err := cmp.Or(by.Authorize(Admin, Target{Kind: OnMember, Role: member.Role}), err); err != nil {
		return err
	}
	revoke, revoked := t.revocation(errRemoved, func(k *token) bool { return k.Org == by.Org && k.UserID == member.ID })
	return t.change(ctx, func(ctx context.Context, q *store.Queries) error {
		return cmp.Or(revoke(ctx, q), q.DeleteMember(ctx, store.DeleteMemberParams{Org: by.Org, UserID: member.ID}), q.DeleteUsersWithoutMembership(ctx))
	}, func() {
		revoked()
		t.dropMembersLocked(func(m membership) bool { return m == membership{by.Org, member.ID} })
	})
}

func (t *Tokens) dropMembersLocked(match func(membership) bool) {
	maps.DeleteFunc(t.members, func(m membership, _ store.Member) bool { return match(m) })
	kept := map[string]bool{}
	for m := range t.members {
		kept[m.userID] = true
	}
	maps.DeleteFunc(t.users, func(id string, _ User) bool { return !kept[id] })
}
