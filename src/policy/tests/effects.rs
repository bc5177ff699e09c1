use super::*;
use CopyKind::{Checked, Shared};
use Effect::*;
use RequestKind::{Gap, Get, Head as HeadRequest};
use Sameness::{Other, Same, Unknown};

const OK: Option<Reason> = None;
const ERROR: Option<Reason> = Some(Reason::Status);
const PRIVATE: Option<Reason> = Some(Reason::Private);
const COOKIE: Option<Reason> = Some(Reason::SetCookie);
const BUSY: Option<Reason> = Some(Reason::Busy);

fn effect_of(
    answer: (u16, Sameness, Option<Reason>),
    kind: RequestKind,
    request: &str,
    copy: CopyKind,
) -> Effect {
    let answer = OriginAnswer {
        status: StatusCode::from_u16(answer.0).unwrap(),
        sameness: answer.1,
        refusal: answer.2,
        is_checked: copy == Checked,
    };
    effect(answer, kind, &asked(request), copy)
}

#[test]
#[rustfmt::skip]
fn each_answer_has_its_effect_on_each_kind_of_copy() {
    // On: no copy; a shared one; a shared one, asked with a cookie; a checked one.
    for (kind, answer, expected) in [
        (Get, (200, Other, OK),           [Replace, Replace, Replace, Replace]),
        (Get, (200, Same, OK),            [Replace, Replace, Replace, Replace]),
        (Get, (200, Other, PRIVATE),      [Keep, Drop, Keep, Keep]),
        (Get, (200, Unknown, BUSY),       [Keep, Drop, Keep, Keep]),
        (Get, (200, Same, BUSY),          [Keep, Keep, Keep, Keep]),
        (Get, (200, Same, PRIVATE),       [Keep, Drop, Keep, Keep]),
        (Get, (301, Unknown, OK),         [Replace, Replace, Replace, Replace]),
        (Get, (302, Unknown, OK),         [Replace, Replace, Replace, Keep]),
        (Get, (302, Unknown, ERROR),      [Keep, Drop, Keep, Keep]),
        (Get, (403, Unknown, OK),         [Replace, Replace, Replace, Keep]),
        (Get, (403, Unknown, ERROR),      [Keep, Keep, Keep, Keep]),
        (Get, (404, Unknown, OK),         [Replace, Replace, Replace, Keep]),
        (Get, (404, Unknown, ERROR),      [Keep, Drop, Keep, Keep]),
        (Get, (416, Unknown, ERROR),      [Keep, Keep, Keep, Keep]),
        (Get, (429, Unknown, ERROR),      [Keep, BackOff, BackOff, BackOff]),
        (Get, (503, Unknown, OK),         [Replace, BackOff, BackOff, BackOff]),
        (Get, (520, Unknown, ERROR),      [Keep, BackOff, BackOff, BackOff]),
        (Get, (304, Same, COOKIE),        [Keep, Keep, Keep, Keep]),
        (Get, (304, Same, PRIVATE),       [Keep, Drop, Keep, Keep]),
        (HeadRequest, (200, Other, OK),      [Replace, Replace, Replace, Drop]),
        (HeadRequest, (200, Other, PRIVATE), [Keep, Drop, Keep, Drop]),
        (HeadRequest, (200, Unknown, OK),    [Replace, Keep, Keep, Keep]),
        (HeadRequest, (404, Unknown, OK),    [Replace, Keep, Keep, Keep]),
        (Gap, (206, Same, OK),            [Keep, Keep, Keep, Keep]),
        (Gap, (200, Other, OK),           [Keep, Drop, Drop, Drop]),
        (Gap, (403, Unknown, ERROR),      [Keep, Keep, Keep, Keep]),
        (Gap, (404, Unknown, ERROR),      [Keep, Drop, Keep, Keep]),
        (Gap, (503, Unknown, ERROR),      [Keep, BackOff, BackOff, BackOff]),
    ] {
        let cases = [("", CopyKind::None), ("", Shared), ("Cookie: a", Shared), ("", Checked)];
        let effects = cases.map(|(request, copy)| effect_of(answer, kind, request, copy));
        assert_eq!(effects, expected, "{kind:?} {answer:?}");
    }
}

#[test]
fn a_confirmation_refreshes_only_a_copy_that_others_get_unchecked() {
    for (kind, status) in [(Get, 304), (HeadRequest, 200)] {
        let effects = [Shared, Checked].map(|copy| effect_of((status, Same, OK), kind, "", copy));
        assert_eq!(effects, [Refresh, Keep]);
    }
}

#[test]
fn no_trouble_of_any_kind_costs_a_copy() {
    for status in (500..600).chain([429]) {
        for kind in [Get, HeadRequest, Gap] {
            for (refusal, copy) in [
                (OK, Shared),
                (ERROR, Shared),
                (OK, Checked),
                (PRIVATE, Shared),
            ] {
                let effect = effect_of((status, Other, refusal), kind, "", copy);
                assert!(matches!(effect, BackOff | Keep), "{status} {kind:?}");
            }
        }
    }
}

#[test]
fn only_an_answer_about_the_object_replaces_its_other_variants() {
    let effect = |status| effect_of((status, Unknown, OK), Get, "", CopyKind::Variants);
    assert_eq!([200, 301, 410].map(effect), [Replace; 3]);
    assert_eq!([302, 403, 404, 503].map(effect), [Keep; 4]);
}

#[test]
fn only_lasting_refusals_are_remembered() {
    let is_remembered = |reason, status| is_lasting(reason, StatusCode::from_u16(status).unwrap());
    assert!(is_remembered(Reason::Private, 200) && is_remembered(Reason::TooLarge, 200));
    assert!(is_remembered(Reason::NoFreshness, 404));
    assert!(!is_remembered(Reason::Busy, 200) && !is_remembered(Reason::DiskError, 200));
    assert!(
        [403, 416, 429, 503]
            .iter()
            .all(|status| !is_remembered(Reason::Status, *status))
    );
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let wait = |value: &str| retry_after(&headers(&format!("Retry-After: {value}")), ARRIVAL);
    assert_eq!(
        [wait("7"), wait(&date(7)), wait(&date(-7)), wait("soon")],
        [span(7), span(7), None, None]
    );
}
