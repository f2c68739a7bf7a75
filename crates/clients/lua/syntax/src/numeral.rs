//! The values of numerals.

use crate::token::TokenKind;

/// Reads an unsigned numeral that fills `text`.
pub(crate) fn read(text: &[u8]) -> Option<TokenKind> {
    let text = str::from_utf8(text).ok()?;
    if let Some(digits) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        return hexadecimal(digits);
    }
    let integer = text.parse().map(TokenKind::Int);
    integer.or_else(|_| text.parse().map(TokenKind::Float)).ok()
}

fn hexadecimal(text: &str) -> Option<TokenKind> {
    let (digits, exponent) = match text.split_once(['p', 'P']) {
        Some((digits, exponent)) => (digits, Some(binary_exponent(exponent)?)),
        None => (text, None),
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let all_digits = whole.chars().chain(fraction.chars());
    let values: Vec<u32> = all_digits.map(|c| c.to_digit(16)).collect::<Option<_>>()?;
    if values.is_empty() {
        return None;
    }
    if exponent.is_none() && whole.len() == digits.len() {
        let wrapped = values
            .iter()
            .fold(0, |sum, &digit| sum << 4 | i64::from(digit));
        return Some(TokenKind::Int(wrapped));
    }
    let mut scale = exponent.unwrap_or(0) - 4 * fraction.len() as i64;
    let mut mantissa = 0u64;
    for digit in values {
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | u64::from(digit);
        } else {
            // Dropped digits matter only for breaking a tie, which the lowest bit can do.
            mantissa |= u64::from(digit != 0);
            scale += 4;
        }
    }
    Some(TokenKind::Float(scaled(mantissa, scale)))
}

fn binary_exponent(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let magnitude = digits.parse::<i64>().unwrap_or(i64::MAX).min(1 << 40);
    Some(if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
}

/// `mantissa * 2^scale`, rounded once, to nearest and ties to even.
fn scaled(mantissa: u64, scale: i64) -> f64 {
    if mantissa == 0 {
        return 0.0;
    }
    let top_bit = i64::from(mantissa.ilog2()) + scale;
    if top_bit > 1023 {
        return f64::INFINITY;
    }
    let last_place = (top_bit - 52).max(-1074);
    let significand = match last_place - scale {
        dropped @ ..=0 => mantissa << -dropped,
        dropped @ 1..=64 => {
            let wide = u128::from(mantissa);
            let odd = (wide >> dropped) & 1;
            ((wide + (1 << (dropped - 1)) - 1 + odd) >> dropped) as u64
        }
        _ => 0,
    };
    // The significand's leading bit carries into the exponent field.
    f64::from_bits((((last_place + 1074) as u64) << 52) + significand)
}
