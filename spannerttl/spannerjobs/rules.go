package spannerjobs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/refusal"
	"github.com/cloudttl/cloudttl/internal/spannerschema"
)

// lookAgain fails if the rules by which t's rows expire have changed.
func (t *table) lookAgain(ctx context.Context) error {
	if changed, err := t.looked.Load().RulesChanged(ctx, spannerschema.ClientQuerier(t.db.client)); !changed {
		return err
	}
	_, s, err := t.db.schemas(ctx)
	if err != nil {
		return err
	}
	if now := s.Table(t.Name); now == nil || now.Err != nil || rules(now) != rules(t.Table) {
		return refusal.Errorf("%w: the deletion policy or the cascades of table %s changed while the job ran", expiry.ErrSchemaMismatch, t.Name)
	}
	t.looked.Store(s)
	return nil
}

// rules spells what decides which rows of t are expired, and what goes with them.
func rules(t *spannerschema.Table) string {
	var b strings.Builder
	for above, i := []*spannerschema.Table{t}, 0; i < len(above); i++ {
		if p := above[i].Policy; p != nil {
			fmt.Fprintf(&b, "%s expires by %s + %d days; ", above[i].Name, p.Column.Name, p.Shift/spannerschema.Day)
		}
		for _, l := range above[i].Owners {
			if fmt.Fprintf(&b, "%s; ", l); !slices.Contains(above, l.Parent) {
				above = append(above, l.Parent)
			}
		}
	}
	for _, l := range t.Descent() {
		fmt.Fprintf(&b, "%s, cascade=%t; ", l, l.Cascade)
	}
	return b.String()
}
