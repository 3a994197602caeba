package httpview

import (
	"net/http"

	"github.com/picokafka/picokafka/broker/access"
)

// tokenPageBytes ends a page of tokens with large scopes before its limit does.
const tokenPageBytes = 2 << 20

func (a *admin) tokenRoutes() []adminRoute {
	return []adminRoute{
		{http.MethodGet, "/admin/tokens", needs(access.ListTokens), a.current(a.listTokens), []string{"limit", "cursor", "prefix"}},
		{http.MethodPost, "/admin/tokens", needs(access.IssueToken), a.issueToken, nil},
		{http.MethodGet, "/admin/whoami", anyToken, whoami, nil},
	}
}

// revocationRoute is outside the limit on calls, or a token could put off its own end by using that up.
func (a *admin) revocationRoute() route {
	return route{http.MethodDelete, "/admin/tokens/*", needs(access.RevokeToken), options{}, a.revokeToken}
}

type tokenView struct {
	ID          string       `json:"id"`
	Scope       access.Scope `json:"scope"`
	CreatedAtMs int64        `json:"createdAtMs"`
	IssuedBy    *string      `json:"issuedBy"`
}

func viewToken(t *access.Token) tokenView {
	return tokenView{t.ID, t.Scope, t.CreatedAtMs, orNull(t.IssuedBy)}
}

// tokenListing gives a page under both of its names.
type tokenListing struct {
	listing[tokenView]
	Count  int         `json:"count"`
	Tokens []tokenView `json:"tokens"`
}

func (a *admin) listTokens(c call) error {
	limit, err := c.pageLimit(maxPageLimit)
	if err != nil {
		return err
	}
	var views []tokenView
	room := tokenPageBytes
	for t := range a.broker.Tokens(c.Request().Context(), c.query.Get("prefix"), c.query.Get("cursor")) {
		if views = append(views, viewToken(t)); len(views) > limit {
			break
		}
		if room -= t.Size(); room < 0 {
			limit = len(views)
		}
	}
	page := pageOf(views, limit, func(v tokenView) string { return v.ID })
	return c.JSON(http.StatusOK, tokenListing{page, len(page.Items), page.Items})
}

func (a *admin) issueToken(c call) error {
	asked, err := readJSON[struct {
		ID    string       `json:"id"`
		Scope access.Scope `json:"scope"`
	}](a, c)
	if err != nil {
		return err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	t, credential, err := a.broker.IssueToken(ctx, asked.ID, asked.Scope)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusCreated, struct {
		tokenView
		Token string `json:"token"`
	}{viewToken(t), credential.Wire()})
}

func (a *admin) revokeToken(c call) error {
	ctx, cancel := c.withTimeout()
	defer cancel()
	if err := a.broker.RevokeToken(ctx, c.param("*")); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}

// whoami gives the caller's own token, which is null if none is required.
func whoami(c call) error {
	var reply struct {
		Token *tokenView `json:"token"`
	}
	if p := c.principal(); p != nil {
		reply.Token = new(viewToken(p.Token))
	}
	return c.JSON(http.StatusOK, reply)
}
