//! Expressions of each kind.

use super::{COST_LIMIT, Kind, Writer};

/// Templates, in which a capital letter in angle brackets stands for an expression of a kind.
const fn templates(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Int => &[
            "(<I> + <I>)",
            "(<I> - <I>)",
            "(<I> * <I>)",
            "(<I> % 7)",
            "(<I> % -3)",
            "(<I> // 4)",
            "(<I> // -5)",
            "(<I> % (<I> | 1))",
            "(<I> // (<I> | 1))",
            "(<I> * 16807 % 2147483647)",
            "(<I> & <I>)",
            "(<I> | <I>)",
            "(<I> ~ <I>)",
            "(<I> << (<I> % 70))",
            "(<I> >> <I>)",
            "(~<I>)",
            "(- <I>)",
            "#<L>",
            "#<T>",
            "math.abs(<I>)",
            "math.max(<I>, <I>)",
            "math.floor(<I> % 1000 / 3)",
            "(<B> and <I> or <I>)",
            "select('#', <A>, pass(<A>, <A>))",
            "((<T>):byte(1) or 0)",
            "(math.tointeger(<N>) or 1)",
            "(<I> + 0x7fffffffff00)",
        ],
        Kind::Number => &[
            "<I>",
            "<I>",
            "(<N> + <N>)",
            "(<N> - <N>)",
            "(<N> * <N>)",
            "(<N> / <N>)",
            "(<N> % 2.5)",
            "(<N> // 2)",
            "(<N> % -4)",
            "(<N> ^ 2)",
            "(- <N>)",
            "(<P>).x",
            "(<P>).y",
            "(<V>).x",
            "(<V>).y",
            "(<V>):size()",
            "#<V>",
            "(<L>)[1]",
            "(<L>)[<I> % 2 + 1]",
            "((<L>)[<I> % 5] or 0)",
            "((<C>)(<N>))",
            "((<C>)(<N>))",
            "((<V>)(<N>))",
            "math.sqrt(math.abs(<N>))",
            "math.min(<N>, <N>)",
            "math.max(<N>, <N>, <N>)",
            "math.fmod(<N>, 3)",
            "helper(<N>)",
            "(<N> * config.scale)",
            "total(<N>, pass(<N>, <N>))",
            "total(table.unpack(<L>))",
            "(<B> and <N> or <N>)",
            "(rawget(<P>, 'x') or 0)",
            "(select(-1, <A>, <N>))",
            "(assert(<N>))",
            "(tonumber(<A>) or 0)",
            "(<P>)[<B> and 'x' or 'y']",
            "((<P>).next or <P>).x",
            "((<P>).tag or 0)",
        ],
        Kind::Text => &[
            "('k' .. <I> % 3)",
            "(<T> .. <T>):sub(1, 50)",
            "type(<A>)",
            "(math.type(<N>) or '')",
            "tostring(<B>)",
            "('a' .. <V> .. 'b')",
            "(<V> .. <T>)",
            "string.char(65 + <I> % 26)",
            "(<T>):sub(<I> % 4, -2)",
            "(<T>):upper()",
        ],
        Kind::Truth => &[
            "(<I> % 2 == 0)",
            "(<I> % 3 == 0)",
            "(<I> < <I>)",
            "(<N> < <N>)",
            "(<N> <= <N>)",
            "(<N> == <N>)",
            "(<N> > <I>)",
            "(<A> == <A>)",
            "(<A> ~= nil)",
            "(<P> == <P>)",
            "rawequal(<V>, <V>)",
            "(<V> ~= <V>)",
            "(<V> < <V>)",
            "(<V> >= <V>)",
            "(<T> < <T>)",
            "(<T> == 'k1')",
            "(not <A>)",
            "(<B> and <B>)",
            "(<B> or <B>)",
            "(getmetatable(<P>) == Vec)",
            "(type(<A>) == 'table')",
            "(next(<L>) ~= nil)",
        ],
        Kind::Point => &[
            "<V>",
            "{ x = <N>, y = <N> }",
            "{ x = <N>, y = <N> }",
            "{ y = <N>, x = <N>, next = <P> }",
            "{ x = <N>, y = <N>, extra = <A>, <N> }",
            "lone(<N>, <N>)",
            "proxy(<P>)",
            "((<P>).next or <P>)",
            "(<B> and <P> or <P>)",
            "setmetatable({ x = <N> }, { __index = <P> })",
        ],
        Kind::Vector => &[
            "vec(<N>, <N>)",
            "vec(<N>, <N>)",
            "vec(<I>, <I>)",
            "sub(<N>, <N>)",
            "slow(<N>, <N>)",
            "(<V> + <V>)",
            "(<V> + <P>)",
            "(<V> * <N>)",
            "(- <V>)",
            "(<V>):flip()",
            "(<B> and <V> or <V>)",
            "(<B> and <V> or shared)",
            "(pass(<V>, <A>))",
        ],
        Kind::List => &[
            "{ <N>, <N> }",
            "{ <N>, <N>, <N> }",
            "{ <N>, pass(<N>, <N>) }",
            "table.pack(<N>, <N>)",
            "(<B> and <L> or <L>)",
        ],
        Kind::Closure => &[
            "function(n) return n + <N> end",
            "function(n) return n * <N>, <A> end",
            "function(n) return helper(n - <N>) end",
            "function(...) return total(<N>, ...) end",
            "(<B> and <C> or <C>)",
            "helper",
            "math.abs",
        ],
        Kind::Any => &[
            "<I>",
            "<N>",
            "<T>",
            "<B>",
            "<P>",
            "<V>",
            "<L>",
            "nil",
            "(<P>).extra",
            "(<B> and <A> or nil)",
            "(<A> or <A>)",
            "(<A> and <A>)",
            "kept[<I> % 4]",
        ],
    }
}

const fn literals(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Int => &["0", "1", "2", "3", "(-1)", "7", "100", "step", "step"],
        Kind::Number => &["0.5", "1", "2.0", "(-1.5)", "3", "0.1", "(step / 4)"],
        Kind::Text => &[
            "''",
            "'x'",
            "'k1'",
            "'a text that is too long to be a short string, by far'",
        ],
        Kind::Truth => &["true", "false", "(step % 2 == 0)", "(step % 5 ~= 0)"],
        Kind::Point => &["{ x = 1, y = step }"],
        Kind::Vector => &["vec(step, 0.5)", "vec(1, 2)", "slow(step, 2)", "shared"],
        Kind::List => &["{ 1, step }", "{ 0.5, 2, 3 }"],
        Kind::Closure => &["helper", "function(n) return n end"],
        Kind::Any => &["nil", "false", "1", "'x'", "shared"],
    }
}

/// Values that code which has only seen the usual ones of a kind is not ready for.
const fn surprises(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Int => &[
            "math.maxinteger",
            "math.mininteger",
            "(1 << 47)",
            "(-(1 << 47) - 1)",
            "0",
            "(-1)",
            "(1 << 53) + 1",
        ],
        Kind::Number => &[
            "2.5",
            "3",
            "(-0.0)",
            "(0/0)",
            "math.huge",
            "(1 << 60)",
            "2^53",
            "'10'",
            "{}",
            "true",
        ],
        Kind::Text => &["'10'", "('z'):rep(60)"],
        Kind::Point => &[
            "{ a = 1, x = 2, y = 3.5 }",
            "proxy(shared)",
            "{ x = 1 }",
            "sub(1, 2)",
            "'text'",
        ],
        Kind::Vector => &[
            "sub(0.5, 1)",
            "setmetatable({ z = 0, x = 1, y = 2 }, Vec)",
            "vec('1', 2)",
            "{ x = 1, y = 2 }",
        ],
        Kind::List => &[
            "{ 1, 2, 3, 4, 5, 6, 7, 8, 9 }",
            "{ [1] = 1.5, [2] = 2 }",
            "setmetatable({ 1, 2 }, { __index = function(_, i) return i == 0 and 5 or nil end })",
        ],
        Kind::Closure => &[
            "shared",
            "math.floor",
            "function() error('boom') end",
            "function() error({ code = 1 }) end",
            "function() error('up', 2) end",
        ],
        Kind::Truth | Kind::Any => &["0", "''", "{}", "0.5"],
    }
}

const fn kind_of(letter: u8) -> Option<Kind> {
    Some(match letter {
        b'I' => Kind::Int,
        b'N' => Kind::Number,
        b'T' => Kind::Text,
        b'B' => Kind::Truth,
        b'P' => Kind::Point,
        b'V' => Kind::Vector,
        b'L' => Kind::List,
        b'C' => Kind::Closure,
        b'A' => Kind::Any,
        _ => return None,
    })
}

impl Writer {
    pub(super) fn expression(&mut self, kind: Kind, depth: u32) -> String {
        let usual = self.usual(kind, depth);
        if self.chance(self.volatility) {
            let (when, surprise) = (self.rarely(), self.pick(surprises(kind)));
            return format!("({when} and {surprise} or {usual})");
        }
        usual
    }

    fn usual(&mut self, kind: Kind, depth: u32) -> String {
        if depth == 0 || self.chance(25) {
            return self.leaf(kind);
        }
        if matches!(kind, Kind::Number | Kind::Vector)
            && self.chance(15)
            && let Some(call) = self.call()
        {
            return if kind == Kind::Number {
                format!("({call})")
            } else {
                format!("(select(2, {call}))")
            };
        }
        if kind == Kind::Number && self.body.is_vararg && self.chance(20) {
            return self
                .pick(&[
                    "((...) or 0)",
                    "select('#', ...)",
                    "total(...)",
                    "#{ ... }",
                    "((select(2, ...)) or 1)",
                ])
                .into();
        }
        let (template, outer) = (self.pick(templates(kind)), self.body);
        if template.starts_with("function") {
            (self.body.is_vararg, self.body.is_inner) = (false, true);
        }
        let text = self.fill(template, depth - 1);
        self.body = outer;
        text
    }

    /// `template`, with an expression for each of its holes.
    pub(super) fn fill(&mut self, template: &str, depth: u32) -> String {
        let (mut text, mut rest) = (String::new(), template);
        while let Some(first) = rest.chars().next() {
            let hole = match rest.as_bytes() {
                &[b'<', letter, b'>', ..] => kind_of(letter),
                _ => None,
            };
            match hole {
                Some(kind) => text += &self.expression(kind, depth),
                None => text.push(first),
            }
            rest = &rest[if hole.is_some() { 3 } else { 1 }..];
        }
        text
    }

    fn leaf(&mut self, kind: Kind) -> String {
        let is_inner = self.body.is_inner;
        let variable = self.find(|variable| match (kind, variable.kind) {
            (_, Kind::Closure) => kind == Kind::Closure && !is_inner,
            (Kind::Any, _) | (Kind::Number, Kind::Int) | (Kind::Point, Kind::Vector) => true,
            (wanted, actual) => wanted == actual,
        });
        match variable {
            Some(variable) if self.chance(80) => variable.name,
            _ => self.pick(literals(kind)).to_owned(),
        }
    }

    /// A call of an earlier function, if one is cheap enough.
    pub(super) fn call(&mut self) -> Option<String> {
        let index = self.rng.usize(..self.costs.len().max(1));
        let cost = self.costs.get(index)? * self.repeats;
        if self.cost + cost > COST_LIMIT {
            return None;
        }
        self.cost += cost;
        let rest = self.pick(&["", "", ", <N>", ", <N>, <I>, <N>", ", pass(<N>, <N>)"]);
        Some(self.fill(&format!("f{index}(<I>, <N>, <V>{rest})"), 1))
    }
}
