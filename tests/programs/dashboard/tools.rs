//! Explain, list and purge: by keyboard alone on a desktop, and by touch on a phone.

use super::*;

#[test]
fn the_row_of_a_miss_leads_to_its_explanation_and_the_origin_can_be_asked() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    larder.serve_mixed_traffic();
    Page::with_token(&larder).on_each_screen(|page, _| {
        let asked = origin.total();
        page.activate("#misses [data-value^='/account/']");
        page.await_text("#explain-result", "/account/1");
        assert!(page.has_focus("#explain-result"));
        assert_eq!(origin.total(), asked);

        page.fill("#explain-headers", "X-Probe: 1");
        page.activate("#explain-fetch");
        page.activate("#explain-form button");
        page.await_text("#explain-result", "would not be stored (set_cookie)");
        page.await_text("#explain-result", "ms, first byte");
        assert_eq!(origin.last_request().header("X-Probe"), Some("1"));

        page.fill("#explain-url", "<b>nonsense");
        page.activate("#explain-form button");
        page.await_text("#explain-result", "\"<b>nonsense\" is not a URL");
    });
}

#[test]
fn a_prefix_is_listed_and_a_cut_listing_says_so() {
    let origin = Origin::always(Reply::fresh("hello"));
    let larder = Larder::start(&origin);
    let mut client = larder.connect();
    (0..250).for_each(|index| drop(client.send(format!("/many/{index}"))));
    larder.get_hit("/few/a");
    Page::with_token(&larder).on_each_screen(|page, _| {
        for (prefix, text) in [
            ("/none/", "Nothing is stored"),
            ("/many/", "Only 200 objects are shown"),
            ("/few/", "200, 5 B, fresh for"),
        ] {
            page.fill("#list-prefix", prefix);
            page.activate("#list-form button");
            page.await_text("#list-result", text);
        }
        page.activate("#list-result button");
        page.await_text("#explain-result", "The copy is fresh.");
    });
}

#[test]
fn only_what_was_previewed_and_confirmed_is_purged() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    let targets = ["/static/old/a", "/static/old/b", "/static/kept"];
    Page::with_token(&larder).on_each_screen(|page, _| {
        targets
            .iter()
            .for_each(|&target| drop(larder.get_hit(target)));
        let preview = |page: &mut Browser, prefix: &str, count: &str| {
            page.fill("#purge-target", prefix);
            assert_eq!(page.text("#purge-result"), "", "an edit voids the preview");
            page.activate("#purge-form button");
            page.await_text("#purge-result", &format!("would remove {count} objects"));
        };
        page.tab_to("#purge-kind");
        page.call(
            "Input.dispatchKeyEvent",
            json!({ "type": "char", "text": "p" }),
        );
        preview(page, "/static/", "3");
        preview(page, "/static/old/", "2");
        page.activate("[data-action=cancel]");
        wait_until("the preview to go", || {
            page.text("#purge-result").is_empty()
        });
        preview(page, "/static/old/", "2");
        targets
            .iter()
            .for_each(|&target| _ = larder.get(target).assert_hit());

        page.activate("[data-action=purge]");
        page.await_text("#purge-result", "Purged 2 objects");
        assert!(page.has_focus("#purge-result"));
        let hits = targets.map(|target| larder.get(target).is_hit());
        assert_eq!(hits, [false, false, true]);
    });
}

#[test]
fn every_control_chart_and_table_has_a_name_for_a_screen_reader() {
    let origin = mixed_origin();
    let larder = Larder::start(&origin);
    larder.serve_mixed_traffic();
    Page::with_token(&larder).on_each_screen(|page, _| {
        let names = page.accessible_names();
        for role in [
            "button", "checkbox", "combobox", "link", "radio", "slider", "table", "textbox",
        ] {
            let own = Vec::from_iter(names.iter().filter(|[it, _]| it == role));
            assert!(
                !own.is_empty() && own.iter().all(|[_, name]| !name.is_empty()),
                "{role}: {own:?}"
            );
        }
        assert!(names.contains(&["button", "Explain /static/app.js"].map(str::to_owned)));
    });
}
