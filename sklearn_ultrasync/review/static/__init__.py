"""The static files of the review page. ``review.html`` lists the scripts in dependency order."""
