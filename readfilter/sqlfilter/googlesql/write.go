package googlesql

import (
	"errors"

	"github.com/cloudspannerecosystem/memefish/ast"

	"github.com/cloudttl/cloudttl/readfilter/sqlfilter/syntax"
)

// write outlines a top-level DML statement. One nested in SET changes an array.
func (r *reader) write(n ast.DML) {
	w := new(syntax.Write)
	switch n := n.(type) {
	case *ast.Insert:
		w.Table = r.table(n.TableName.Idents, n.TableHint, n.As, nil)
		r.insert(w, n)
	case *ast.Update:
		w.Table = r.table(n.TableName.Idents, n.TableHint, n.As, nil)
		w.Verb, w.Set, w.Where = syntax.Update, assignments(n.Updates), span(n.Where.Expr)
		r.scope(w.Table, w.Where, "WHERE")
	case *ast.Delete:
		w.Table = r.table(n.TableName.Idents, n.TableHint, n.As, nil)
		w.Verb, w.Where = syntax.Delete, span(n.Where.Expr)
		r.scope(w.Table, w.Where, "WHERE")
	}
	r.paths, r.out.Write = nil, w // the target is no array
}

func (r *reader) insert(w *syntax.Write, n *ast.Insert) {
	if len(n.Columns) == 0 {
		r.err = errors.New("it lists no column")
		return
	}
	w.Columns, w.ColumnsEnd = names(n.Columns), int(n.Columns[len(n.Columns)-1].End())
	switch input := n.Input.(type) {
	case *ast.ValuesInput:
		for _, row := range input.Rows {
			values := make([]syntax.Span, len(row.Exprs))
			for i, e := range row.Exprs {
				values[i] = span(e)
			}
			w.Rows = append(w.Rows, values)
		}
	case *ast.SubQueryInput:
		w.Query, w.Rows = span(input), selectList(input.Query)
		w.QueryBody = w.Query
		if q, ok := unbracketed(input.Query).(*ast.Query); ok && q.With != nil {
			w.QueryBody = syntax.Span{Start: span(q.Query).Start, End: span(q).End}
			for _, c := range q.With.CTEs {
				cte := r.cte(c)
				cte.Query = span(c.QueryExpr)
				w.CTEs = append(w.CTEs, cte)
			}
		}
	}
	switch n.InsertOrType {
	case ast.InsertOrTypeUpdate:
		w.Verb = syntax.InsertOrUpdate
	case ast.InsertOrTypeIgnore:
		w.Verb = syntax.InsertOrIgnore
	default:
		w.Verb = syntax.Insert
	}
	if n.OnConflict == nil {
		return
	}
	if w.Verb != syntax.Insert {
		r.err = errors.New("it has two ways to meet a conflict")
	}
	switch target := n.OnConflict.ConflictTarget.(type) {
	case *ast.ConflictTargetColumns:
		w.ConflictColumns = names(target.Columns)
	case *ast.ConflictTargetOnConstraint:
		w.ConflictIndex = target.Name.Name
	}
	w.Verb = syntax.InsertOrIgnore
	if update, ok := n.OnConflict.ConflictAction.(*ast.ConflictActionDoUpdate); ok {
		w.Verb, w.Set = syntax.InsertOnConflict, assignments(update.UpdateItems)
	}
}

func unbracketed(q ast.QueryExpr) ast.QueryExpr {
	if sub, ok := q.(*ast.SubQuery); ok {
		return unbracketed(sub.Query)
	}
	return q
}

// selectList returns a query's select list as one row, or nil if it is not plain.
func selectList(q ast.QueryExpr) [][]syntax.Span {
	switch q := unbracketed(q).(type) {
	case *ast.Query:
		if len(q.PipeOperators) == 0 {
			return selectList(q.Query)
		}
	case *ast.Select:
		if q.As != nil {
			return nil
		}
		var row []syntax.Span
		for _, item := range q.Results {
			switch item := item.(type) {
			case *ast.Alias:
				row = append(row, span(item.Expr))
			case *ast.ExprSelectItem:
				row = append(row, span(item.Expr))
			default:
				return nil
			}
		}
		return [][]syntax.Span{row}
	}
	return nil
}

func assignments(items []ast.UpdateItem) []syntax.Assignment {
	set := make([]syntax.Assignment, len(items))
	for i, item := range items {
		switch item := item.(type) {
		case *ast.UpdateItemSetValue:
			set[i] = syntax.Assignment{Path: names(item.Path), Value: span(item.DefaultExpr)}
		default:
			set[i].Value = span(item)
		}
	}
	return set
}
